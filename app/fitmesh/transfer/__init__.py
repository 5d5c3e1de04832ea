"""What a finished fit carries along: nearby points, rigid pieces, blendshapes and skeletons. It knows no files."""
