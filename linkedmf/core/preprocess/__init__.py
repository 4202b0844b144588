"""From the values as they were given to the scale on which they are modelled, and back."""
