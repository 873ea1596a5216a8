"""What users write and read: the job, ranges, receipts and errors. Imports no engine."""
