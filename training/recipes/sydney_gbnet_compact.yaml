# One of the four folds; set data.fold to 0, 1, 2 and 3 in turn.
# For a bundle that the node can serve, set data.intensity to false.
data:
  name: sydney
  points: 96
  intensity: true
  validation_share: 0.04
  augment: {scale: 1.08, shift: 0.3, jitter: 0.008, one_sided: 0.3}
network:
  backbone: gbnet
  gbnet: {neighbours: 8, widths: [32, 32], embedding: 96}
  head: {widths: [256, 128], dropout: 0.4}
schedule: {epochs: 60, batch_size: 48, optimiser: muon, learning_rate: 0.004, weight_decay: 0.1, smoothing: 0.2, keep: last}
