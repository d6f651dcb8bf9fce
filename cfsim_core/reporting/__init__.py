"""HTML documents, Markdown, and scripts that reproduce a view."""
