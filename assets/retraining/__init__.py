"""Choose the champion, and publish it with its lists."""
