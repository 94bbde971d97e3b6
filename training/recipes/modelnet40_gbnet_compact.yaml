data:
  name: modelnet40
  points: 128
  validation_share: 0.03
  augment: {scale: 1.2, shift: 0.03}
network:
  backbone: gbnet
  gbnet: {neighbours: 10, widths: [32, 32, 64], embedding: 192}
  head: {widths: [256, 128], dropout: 0.4}
schedule: {epochs: 30, batch_size: 48, optimiser: muon, learning_rate: 0.004, weight_decay: 0.1, smoothing: 0.2, keep: last}
