# The `lidar` bundle's proposer: a tiny PAE that votes for road users from every seed.
# Export it to the folder `proposer` inside that bundle.
data:
  name: road_users
  task: propose
  points: 20
  held_back: [2011_09_26_drive_0095, 2011_09_26_drive_0036, 2011_09_26_drive_0059,
    2011_09_26_drive_0011, 2011_09_26_drive_0117, "05", "003"]
  scans: 400
  distinct_epochs: 5
network:
  backbone: pae
  pae: {reference: printed, widths: [12, 16], embedding: 24, transform: [4], attention: 2}
  head: {widths: [80, 80, 48], dropout: 0}
schedule:
  epochs: 25
  batch_size: 512
  optimiser: muon
  learning_rate: 0.008
  weight_decay: 0.05
  box_weight: 0.5
  keep: last
