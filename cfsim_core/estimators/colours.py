"""Okabe and Ito's palette for colour blindness, extended from Paul Tol's."""

BLUE, ORANGE, GREEN, VERMILION, PINK, SKY = "#0F7FC4", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
OLIVE, PURPLE, WINE, TEAL, INDIGO = "#999933", "#AA4499", "#CC6677", "#44AA99", "#7B6FD0"
GREY = "#858B96"
