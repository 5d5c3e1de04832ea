# Distance between the two ends of each landmark pair.
landmark:
  weight: 1.0
