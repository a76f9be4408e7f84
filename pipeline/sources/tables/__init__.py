"""What the label formats with named columns share."""
