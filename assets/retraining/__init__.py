"""From each new file to served lists: the two gates, the champion, and its lists."""
