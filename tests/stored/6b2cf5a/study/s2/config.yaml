version: 1
source: /tmp/example/head.ply
target: /tmp/example/heads/s2.ply
landmarks: null
source_landmarks: /tmp/example/head.csv
target_landmarks: null
manual_landmarks: null
regions:
  fixed: null
  ignore: null
  stiff: null
  target_ignore: null
visuals: none
colours: false
texture_size: auto
rig: false
blendshapes: null
align: auto
mirror: false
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
features:
  curvature: 1.0
  colour: 1.0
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
