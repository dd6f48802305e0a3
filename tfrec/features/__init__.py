"""What each feature and statistic is, declared once. No TensorFlow."""
