"""From declarations and arguments to a frozen list of cases."""
