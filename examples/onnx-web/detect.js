import * as ort from "./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs";

const [input, status, canvas] = ["input", "output", "canvas"].map((tag) => document.querySelector(tag));

/** The objects in an ImageData, surest first. */
async function detect(session, { data, width, height }) {
  const grey = new Uint8Array(width * height);
  for (let i = 0; i < grey.length; i++) {
    grey[i] = 0.299 * data[4 * i] + 0.587 * data[4 * i + 1] + 0.114 * data[4 * i + 2] + 0.5;
  }
  const { boxes, scores } = await session.run({ image: new ort.Tensor("uint8", grey, [height, width]) });
  return Array.from(scores.data, (score, i) => ({ box: boxes.data.slice(4 * i, 4 * i + 4), score }));
}

async function show(session, file) {
  const photo = await createImageBitmap(file);
  Object.assign(canvas, { width: photo.width, height: photo.height });
  const pen = canvas.getContext("2d");
  pen.drawImage(photo, 0, 0);
  const found = await detect(session, pen.getImageData(0, 0, photo.width, photo.height));
  Object.assign(pen, { strokeStyle: "lime", lineWidth: Math.max(2, photo.width / 300) });
  for (const { box } of found) pen.strokeRect(...box);
  status.value = `${found.length} found. ${found.map(({ score }) => score.toFixed(3)).join(", ")}`;
}

const complain = (error) => (status.value = error.message);

ort.InferenceSession.create("face.onnx").then((session) => {
  input.onchange = () => input.files.length && show(session, input.files[0]).catch(complain);
  input.disabled = false;
  status.value = "The photo stays on this device.";
}, complain);
