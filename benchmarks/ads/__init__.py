"""Bookings: how exactly and evenly they are delivered, and what they cost in clicks."""
