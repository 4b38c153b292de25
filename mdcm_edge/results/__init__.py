"""The record of each photo, where it is kept, and its views."""
