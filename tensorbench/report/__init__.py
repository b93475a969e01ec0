"""One small module for each thing that a user reads. They only read records and plans."""
