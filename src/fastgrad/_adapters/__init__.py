"""Frameworks whose arrays wrap ours. Each is imported when one of its arrays shows up."""
