# `lidar_proposer` on the simulator alone, for `lidar_open`.
# Export it to the folder `proposer` inside that bundle.
data:
  name: road_users
  task: propose
  points: 20
  simulated_only: true
  scans: 130
  distinct_epochs: 2
network:
  backbone: pae
  pae: {reference: printed, widths: [12, 16], embedding: 24, transform: [4], attention: 2}
  head: {widths: [80, 80, 48], dropout: 0}
schedule:
  epochs: 12
  batch_size: 512
  optimiser: muon
  learning_rate: 0.008
  weight_decay: 0.05
  box_weight: 0.5
  keep: last
