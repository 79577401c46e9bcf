"""What the service's speed is measured against."""
