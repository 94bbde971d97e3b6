# `lidar_confirmer` on the simulator alone, for `lidar_open`.
# Export it to the folder `confirmer` inside that bundle.
data:
  name: road_users
  task: confirm
  proposer: lidar_open/proposer
  points: 48
  simulated_only: true
  scans: 130
  distinct_epochs: 4
network:
  backbone: gbnet
  gbnet: {neighbours: 4, widths: [16], embedding: 48}
  head: {widths: [112, 128, 96], dropout: 0}
schedule:
  epochs: 12
  batch_size: 256
  optimiser: muon
  learning_rate: 0.005
  weight_decay: 0.1
  box_weight: 1
  keep: last
  calibrate: true
