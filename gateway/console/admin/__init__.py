"""The routes of the owner's pages, a module for each page."""
