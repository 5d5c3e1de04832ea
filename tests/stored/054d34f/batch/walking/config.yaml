version: 1
source: /tmp/example/fox.obj
target: /tmp/example/scans/walking.obj
landmarks: null
source_landmarks: null
target_landmarks: null
regions:
  fixed: null
  ignore: null
  stiff: null
visuals: none
colours: false
align: auto
device: auto
threads: auto
rigidity:
  weight: 1.0
  neighbourhood: spokes_and_rims
  edge_weights: cotangent
  rings: 2
  neighbours: 8
solver:
  name: newton
  iterations: 0
  step: 0.0002
terms:
  point:
    weight: 1.0
    robust: soft
  plane:
    weight: 1.0
    robust: soft
  normal:
    weight: 1.0
    robust: soft
  landmark:
    weight: 1.0
    robust: soft
