"""What must hold on a goal's final files, and whose work is at fault when it does not."""
