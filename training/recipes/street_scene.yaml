# The shipped `lidar` bundle's point labeller: pairwise attention between segments of 1 to 2 m.
# Export it to the folder `labeller` inside that bundle. To compare changes, hold back "05" too.
data:
  name: street_segments
  points: 384
  held_back: [2011_09_26_drive_0036, "003"]
  scans: 400
  distinct_epochs: 10
network:
  backbone: pae
  pae: {embedding: 48, widths: [16, 16, 16], attention: 16, partners: 8}
  head: {widths: [32], dropout: 0}
schedule:
  epochs: 30
  batch_size: 12
  optimiser: muon
  learning_rate: 0.005
  weight_decay: 0.1
  smoothing: 0.02
  balance: 0.3
  keep: last
