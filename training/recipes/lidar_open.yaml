# The `lidar_open` bundle: a narrower `lidar`, trained on the simulator alone.
data: {name: street, simulated_only: true, points: 48, scans: 200, distinct_epochs: 2}
network:
  backbone: gbnet
  gbnet: {neighbours: 5, widths: [16], embedding: 48}
  head: {widths: [112, 64], dropout: 0.1}
schedule:
  epochs: 10
  batch_size: 256
  optimiser: muon
  learning_rate: 0.006
  weight_decay: 0.1
  smoothing: 0.01
  keep: last
  calibrate: true
