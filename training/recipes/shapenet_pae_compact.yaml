data:
  name: shapenet_part
  points: 384
  validation_share: 0.04
  augment: {scale: 1.2, shift: 0.02}
network:
  backbone: pae
  pae: {reference: distance, widths: [32, 64, 64], embedding: 192, transform: [16, 64], attention: 8, partners: 24}
  head: {widths: [128, 96], dropout: 0}
schedule: {epochs: 30, batch_size: 24, optimiser: muon, learning_rate: 0.004, weight_decay: 0.1, smoothing: 0.1, keep: last}
