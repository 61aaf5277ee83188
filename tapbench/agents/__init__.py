"""What tapbench knows about each agent."""
