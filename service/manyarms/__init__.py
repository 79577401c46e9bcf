"""A self-hosted REST service for bandit recommendation and A/B testing."""
