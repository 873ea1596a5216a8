"""The whole story, on a throwaway broker."""
