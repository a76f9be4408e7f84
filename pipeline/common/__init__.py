"""What every stage and `model` share: files, pictures, errors and the base of all settings."""
