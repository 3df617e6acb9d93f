"""From raw rows to splits and a catalogue; noise; export."""
