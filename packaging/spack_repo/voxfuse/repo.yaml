repo:
  namespace: voxfuse
  api: v2.0
