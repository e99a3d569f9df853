"""Running a goal's final checks, and finding the work that broke one."""
