"""Single episodes, step by step: their signals, the page that plots those, and the 3D viewer."""
