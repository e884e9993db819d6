"""Pretrained models of text, images and sound: their files, features and tuning."""
