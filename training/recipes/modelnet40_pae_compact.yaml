data:
  name: modelnet40
  points: 192
  validation_share: 0.03
  augment: {scale: 1.2, shift: 0.03}
network:
  backbone: pae
  pae: {reference: distance, widths: [32, 64, 64], embedding: 256, transform: [16, 64], attention: 8, partners: 24}
  head: {widths: [256, 128], dropout: 0.3}
schedule: {epochs: 25, batch_size: 64, optimiser: muon, learning_rate: 0.004, weight_decay: 0.1, smoothing: 0.2, keep: last}
