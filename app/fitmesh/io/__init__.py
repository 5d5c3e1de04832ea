"""Users' files and objects: meshes, landmarks, tables and regions."""
