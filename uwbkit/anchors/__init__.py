"""Finding the anchors from ranges between them, from a tag's walk, or from both."""

from uwbkit.anchors.find import FoundAnchors, find_anchors
from uwbkit.anchors.layout import aligned

__all__ = ["FoundAnchors", "aligned", "find_anchors"]
