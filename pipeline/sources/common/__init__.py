"""What every source builds on."""
