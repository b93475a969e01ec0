"""From a plan to records: the scheduler in the parent, and what runs in its workers."""
