"""The project file, `landaudit.toml`."""

from .file import PROJECT_FILE, Project, load_project

__all__ = ["PROJECT_FILE", "Project", "load_project"]
