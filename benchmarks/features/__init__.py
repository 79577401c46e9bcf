"""What `auto` earns with the features of requests and of arms."""
