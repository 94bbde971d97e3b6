# The point labeller of `lidar_open`: that of the recipe `street_scene`, on the simulator alone.
# Export it to the folder `labeller` inside that bundle.
data:
  name: street_segments
  points: 384
  simulated_only: true
  scans: 400
  distinct_epochs: 3
network:
  backbone: pae
  pae: {embedding: 48, widths: [16, 16, 16], attention: 16, partners: 8}
  head: {widths: [32], dropout: 0}
schedule:
  epochs: 9
  batch_size: 12
  optimiser: muon
  learning_rate: 0.005
  weight_decay: 0.1
  smoothing: 0.02
  balance: 0.3
  keep: last
