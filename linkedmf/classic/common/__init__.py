"""What several comparison methods use: their inputs, and their linear algebra."""
