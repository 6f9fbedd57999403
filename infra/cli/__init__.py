"""The `holdgate` command. Heavy libraries are imported late, so that it starts quickly."""
