"""An interior point method: slower than Newton steps, but sure where those stall."""
