"""What all models of default risk share, and how a job sees any of them."""
