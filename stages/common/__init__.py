"""What every stage uses, the data stages included."""
