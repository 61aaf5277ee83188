"""A Telegram bot that runs `ask` on a chat's messages, and takes votes from its buttons."""
