# The `lidar` bundle's confirmer: a small GBNet that judges each proposal and gives its box.
# Export it to the folder `confirmer` inside that bundle.
data:
  name: road_users
  task: confirm
  proposer: lidar/proposer
  points: 48
  held_back: [2011_09_26_drive_0095, 2011_09_26_drive_0036, 2011_09_26_drive_0059,
    2011_09_26_drive_0011, 2011_09_26_drive_0117, "05", "003"]
  scans: 400
  distinct_epochs: 9
network:
  backbone: gbnet
  gbnet: {neighbours: 4, widths: [16], embedding: 48}
  head: {widths: [112, 128, 96], dropout: 0}
schedule:
  epochs: 36
  batch_size: 256
  optimiser: muon
  learning_rate: 0.005
  weight_decay: 0.1
  box_weight: 1
  keep: last
  calibrate: true
