"""What is assumed of a live consumer whose position is not known."""

from datetime import timedelta

# How far behind the log a healthy consumer may be. A record this recent that a table lacks may
# simply not have been written yet, so it is no sign of damage.
LIVE_LAG = timedelta(minutes=15)
