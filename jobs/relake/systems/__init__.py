"""The systems that relake talks to, one module each."""
