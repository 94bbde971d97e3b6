# A narrower `lidar_screen` on the simulator alone, for `lidar_open`.
# Export it to the folder `screen` inside that bundle.
data: {name: street, simulated_only: true, points: 48, scans: 200, distinct_epochs: 1}
network:
  backbone: pae
  pae: {reference: printed, widths: [16, 24], embedding: 32, transform: [4], attention: 2}
  head: {widths: [56], dropout: 0.05}
schedule:
  epochs: 12
  batch_size: 256
  optimiser: muon
  learning_rate: 0.008
  weight_decay: 0.05
  keep: last
  calibrate: true
